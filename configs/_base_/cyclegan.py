"""CycleGAN with the original's networks, losses and optimiser, from VOC's photos. Add `unlabelled` to the data set."""

_base_ = "runtime.py"

_voc = "PASCAL VOC, http://host.robots.ox.ac.uk/pascal/VOC"

runner_type = "CycleGANRunner"
model = dict(
    type="CycleGAN",
    generator=dict(width=64, blocks=9),
    discriminator=dict(width=64, halvings=3),
    cycle_weight=10.0,
    identity_weight=5.0,
    pool_size=50,
    precision="auto",
)
train_dataloader = dict(
    batch_size=4,  # The original takes one picture a step. Four can be shared by one, two or four GPUs.
    num_workers=2,
    dataset=dict(
        type="UnpairedDataset",
        labelled=dict(
            voc2007=dict(path="VOCdevkit/VOC2007/ImageSets/Main/trainval.txt", source=_voc),
            voc2012=dict(path="VOCdevkit/VOC2012/ImageSets/Main/trainval.txt", source=_voc),
        ),
        unlabelled=dict(),
        load_size=286,
        crop_size=256,
    ),
)
train_cfg = dict(type="StepLoop", max_iters=80000)  # About 20 passes over VOC's 16,551 photos.
optim_wrapper = dict(type="GuardedOptimWrapper", optimizer=dict(type="Adam", lr=2e-4, betas=(0.5, 0.999)))
param_scheduler = dict(type="LinearDecayLR", hold=0.5, by_epoch=False)
auto_scale_lr = dict(enable=False, base_batch_size=4)
