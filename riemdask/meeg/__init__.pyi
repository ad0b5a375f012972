from .opening import open_recordings as open_recordings
from .recordings import Recordings as Recordings
