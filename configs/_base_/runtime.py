"""The runner, its hooks and its logs."""

custom_imports = dict(imports=["cddmsl"])
default_scope = "mmdet"
runner_type = "CDDMSLRunner"

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type="SafeCheckpointHook", interval=1000, max_keep_ckpts=3),
    stages=dict(type="TwoStageTrainingHook"),
    visualization=dict(type="DetVisualizationHook"),
)
# On Windows, MMEngine ignores mp_start_method. On a CPU, the backend is always gloo.
env_cfg = dict(mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0), dist_cfg=dict(backend="nccl"))
visualizer = dict(type="DetLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")])
log_processor = dict(window_size=50, by_epoch=False)
log_level = "INFO"
randomness = dict(seed=0)
score_start = True  # Score the test domains before step one too, into the folder start/.
load_from = None
resume = False
