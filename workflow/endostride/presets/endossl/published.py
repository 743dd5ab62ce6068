"""Makes the table of the values that the EndoSSL paper published.

The paper is Hirsch et al. (2023), "Self-supervised learning for endoscopic video analysis". F-F1 is
the macro F1 over all frames, and V-F1 the mean of each video's macro F1.
"""

from endostride.report.results import Results
from endostride.report.table import Table

_TABLE_1 = """
Supervised, ResNet50, ImageNet, 71.5, –, 80.3, 72.1
TeCNO, ResNet50, ImageNet, –, 83.3, –, –
OperA, ResNet50, ImageNet, –, 84.4, –, –
DINO, ViT-S, ImageNet, 64.9, 77.4, 72.4, 61.0
DINO, ResNet50, public, 71.1, –, 81.6, 72.4
MSN, ViT-S, public, 65.0, 83.4, 80.9, 70.6
MSN, ViT-B, public, 71.2, 82.6, 82.9, 74.6
MSN, ViT-L, public, 65.6, 84.0, 82.0, 73.6
MSN, ViT-S, private, 70.7, 87.0, 84.3, 78.5
MSN, ViT-B, private, 73.5, 87.3, 85.8, 78.2
MSN, ViT-L, private, 76.3, 89.6, 86.9, 80.4
"""


def page(results: Results) -> list[Table]:
    """Returns that paper's Table 1, which says that none of it was measured here."""
    scores = ["Phases\nfine-tuned", "MS-TCN\nF-F1", "MS-TCN\nV-F1", "Polyp\ntype"]
    table = Table(
        "published",
        "Published values (%) on Cholec80 and PolypsSet, from Table 1 of Hirsch et al. (2023). "
        "None was measured here.",
        ["Method", "Arch.", "Pre-training", *scores],
        [[row.split(", ") for row in _TABLE_1.strip().splitlines()]],
        ["The private videos are not available. The paper gives no intervals."],
    )
    return [table]
