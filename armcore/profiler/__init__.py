"""Where the time goes, layer by layer and thread by thread."""

from armcore.profiler.recorder import Profile, profile

__all__ = ["Profile", "profile"]
