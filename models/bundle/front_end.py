from latentnav_runtime.front_end import open_front_end

__all__ = ['open_front_end']
