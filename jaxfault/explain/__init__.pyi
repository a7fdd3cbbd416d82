from .explanation import Explanation as Explanation
from .explanation import explain_model as explain_model
from .gradients import integrated_gradients as integrated_gradients
from .kan import KANLayer as KANLayer
from .settings import Settings as Settings
