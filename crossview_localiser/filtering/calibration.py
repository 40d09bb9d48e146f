import numpy as np


class Calibration:
    def __init__(self, settings):
        pass

    def corrected(self, view):
        return view

    def pose_covariance(self, view):
        return np.zeros((3, 3))
