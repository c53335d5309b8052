from rppg_edge.support.threads import opencv_on_this_thread

__all__ = ["opencv_on_this_thread"]
