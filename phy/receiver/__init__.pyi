from .equaliser import Streams
from .estimation import load_estimator
from .heard import Heard
from .slot import SlotReceiver
from .smoothing import smooth

__all__ = ["Heard", "SlotReceiver", "Streams", "load_estimator", "smooth"]
