"""The paper's detector: Faster R-CNN C4 on CLIP's ResNet."""
