"""What this CPU and this build can do. Safe to import anywhere."""

cdef extern from "machine.h" nogil:
    enum: HAS_OPENMP
    int highest_cpu_level()
    int openmp_threads()
    bint release_openmp_threads()

has_openmp = bool(HAS_OPENMP)


def cpu_level():
    return highest_cpu_level()


def default_threads():
    return openmp_threads()


def release_threads():
    return release_openmp_threads()
