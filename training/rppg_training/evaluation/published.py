"""The papers' results, for the report to show beside its own."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Published:
    method: str
    paper: str
    mae_bpm: float
    rmse_bpm: float | None = None
    r: float | None = None


PUBLISHED = {
    "ubfc-rppg": (
        Published("UP-Phys", "UP-Phys", 0.18, 0.45),
        Published("Contrast-Phys", "UP-Phys", 0.64, 1.00),
        Published("TDA-Phys", "TDA-Phys", 1.55, 3.35, 0.99),
        Published("POS", "TDA-Phys", 3.99, 6.81),
    ),
    "pure": (Published("UP-Phys", "UP-Phys", 0.48),),
    "cohface": (Published("TDA-Phys", "TDA-Phys", 0.90, 1.22, 0.99), Published("POS", "TDA-Phys", 13.43, 17.05)),
    "buaa-mihr": (Published("TDA-Phys", "TDA-Phys", 6.68, 12.75, 0.62), Published("POS", "TDA-Phys", 11.75, 17.31)),
    "vipl-hr": (Published("TDA-Phys", "TDA-Phys", 8.23, 16.02, 0.54), Published("POS", "TDA-Phys", 11.50, 17.20)),
}
