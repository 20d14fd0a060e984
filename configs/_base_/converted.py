"""The config that `cddmsl convert` stores in its output."""

_base_ = ["models/clip_r50_c4.py", "datasets/test_800.py", "runtime.py"]
