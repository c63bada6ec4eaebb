"""The paper's detector, and its variants on Deformable DETR and DINO."""
