from latentnav_runtime.navigator import Navigator

__all__ = ['Navigator']
