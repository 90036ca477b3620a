"""Import the optional OpenCV dependency, with an installation hint if it is missing."""

from latentnav.utils.exceptions import DependencyError

try:
    import cv2
except ImportError as error:
    raise DependencyError(
        f"the floor camera needs OpenCV ({error}); run: pip install opencv-python-headless"
    ) from None

__all__ = ["cv2"]
