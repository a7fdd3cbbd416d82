from .simulation import SimulatedRun, simulate
from .table import to_table, write_table
from .variables import FAULTS, SENSORS

__all__ = ["FAULTS", "SENSORS", "SimulatedRun", "simulate", "to_table", "write_table"]
