"""The settings of the APRIL reconstruction, with one table for each step.

The defaults come from the campaigns in benchmarks/tuning or from APRIL's author. Field names are TOML keys, and field
docstrings appear in docs/settings.md. ECAL and HCAL are the electromagnetic and hadronic calorimeters, and a
pseudo-layer is a barrel layer together with the endcap layers of the same depth.
"""

from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from sciglass_opt.core.settings import Lowercase, Settings, UserPath

SHIPPED_NETWORK_PATH = Path(__file__).parent / "reconstruction" / "reclustering" / "network.safetensors"
PRESETS: dict[str, dict[str, str]] = {
    "default": {},
    "paper": {"energy": "linear", "reclustering": "none"},
    "rough": {"energy": "linear", "reclustering": "hit-removal"},
}

Length = Annotated[float, Field(gt=0, le=1000)]
Exponent = Annotated[float, Field(ge=0, le=20)]
NonNegative = Annotated[float, Field(ge=0, le=100)]


class TrackDrivenSettings(Settings):
    """Connecting hits to a track along its extrapolated helix. A pair of values is for the ECAL and the HCAL."""

    seed_mm: Length = 20
    """The maximum distance of a track's first hit from the helix."""
    seed_layers: int = Field(default=8, ge=1, le=100)
    """The number of pseudo-layers that are searched for a track's first hit."""
    road_mm: tuple[Length, Length] = (15, 30)
    """The maximum distance of a later hit from the helix. It is raised to one cell if it is smaller."""
    step_mm: tuple[Length, Length] = (7.5, 15)
    """The maximum transverse step from the previous hit. It is raised to 1.5 cells if it is smaller."""
    layers_ahead: int = Field(default=6, ge=1, le=20)
    """The number of consecutive pseudo-layers without a hit that ends the search."""


class ArborSettings(Settings):
    """Linking hits. Each keeps its link of minimum κ = θ^p_θ d^p_d. A pair of values is for the ECAL and the HCAL."""

    radius_mm: tuple[Length, Length] = (18.6, 90)
    """The maximum length of a link."""
    step_mm: tuple[Length, Length] = (20, 40)
    """The maximum component of a link perpendicular to the line from the origin."""
    angle_rad: tuple[NonNegative, NonNegative] = (0.8, 1.0)
    """The maximum angle between a link and the line from the origin."""
    layers_ahead: int = Field(default=2, ge=1, le=10)
    """The maximum number of pseudo-layers that a link spans."""
    angle_power: Exponent = 1
    """p_θ, the exponent of the angle between a link and the hit's reference direction."""
    distance_power: Exponent = 7
    """p_d, the exponent of a link's length in absorber."""
    backward_weight: NonNegative = 2
    """w_b, the weight of a hit's backward links in its reference direction."""
    forward_weight: NonNegative = 1
    """w_f, the weight of a hit's forward links in its reference direction."""
    depth: int = Field(default=1, ge=1, le=5)
    """The number of generations of forward links that the reference direction sums."""


class UnlinkedHitSettings(Settings):
    """Clustering the hits that have no link. A pair of values is for the first and the second round."""

    join_mm: tuple[Length, Length] = (300, 600)
    """An unlinked hit joins the cluster of the nearest clustered hit within this distance."""
    eps_mm: tuple[Length, Length] = (40, 100)
    """The neighbourhood radius of DBSCAN, which clusters the remaining hits."""
    min_hits: int = Field(default=4, ge=1, le=100)
    """The minimum number of hits in the neighbourhood of a DBSCAN core point."""


class MergingSettings(Settings):
    """Merging clusters. χ = (E − p) / (resolution √p) compares the merged energy E with the track's momentum p."""

    resolution: float = Field(default=0.6, gt=0, le=10)
    """The stochastic term of the calorimeters' energy resolution, in √GeV."""
    fragment_hits: int = Field(default=10, ge=1, le=1000)
    """A cluster with fewer hits than this is a fragment, whose axis is not used."""
    angle_power: Exponent = 1
    """The exponent of the angle between two clusters in κ, the cost by which a cluster selects its link."""
    distance_power: Exponent = 1
    """The exponent in κ of the distance between the clusters' axes, or between their centres for a fragment."""
    gap_power: Exponent = 3
    """The exponent in κ of the gap, which is the distance between the clusters' nearest hits."""
    core_mm: Length = 50
    """Neutral ECAL clusters in contact merge if their centres lie within this distance of one line from the origin."""
    contact_mm: Length = 54
    """Two clusters are in contact if their gap is below this distance."""
    contact_chi: NonNegative = 3
    """The maximum χ for merging a neutral hadron into a charged cluster that is near it or has it in its cone."""
    cone_rad: NonNegative = 0.54
    """The half-angle of the cone about a track, inside which a neutral hadron of any energy can be merged."""
    photon_chi: float = Field(default=1.1, ge=-100, le=100)
    """The maximum χ for merging a photon-like cluster into a charged cluster in contact with it."""
    photon_fragment_gev: NonNegative = 0.1
    """The maximum energy of an ECAL cluster that is merged into a photon."""
    photon_fragment_mm: Length = 15
    """The maximum gap between a photon and an ECAL cluster that is merged into it."""
    fragment_gev: NonNegative = 6
    """The maximum energy of a cluster that is merged by `neutral_fragment_mm` or `charged_fragment_chi`."""
    neutral_fragment_mm: Length = 226
    """The maximum gap for merging a low-energy cluster into a neutral hadron."""
    charged_fragment_mm: Length = 87
    """The maximum gap for merging a neutral hadron into a charged cluster that is not in contact with it."""
    charged_fragment_chi: NonNegative = 1
    """The maximum χ for merging a low-energy cluster into a charged cluster."""
    pointing_gev: NonNegative = 10
    """The maximum energy of a cluster that is merged because its axis points at a charged cluster."""
    pointing_mm: Length = 10
    """The maximum distance between the axes of a pointing cluster and of the charged cluster."""
    pointing_chi: NonNegative = 3
    """The maximum χ for merging a pointing cluster."""


class LabelSettings(Settings):
    """The cuts that identify photons, and that discard small neutral clusters."""

    photon_hcal_share: float = Field(default=0.2, ge=0, le=1)
    """The maximum fraction of a photon's energy in the HCAL."""
    photon_start_mm: Length = 27
    """The maximum thickness of tungsten before a photon's first hit. The default is 12 layers."""
    photon_angle_rad: NonNegative = 1.2
    """The maximum angle between a photon's axis and the line from the origin."""
    photon_gev: NonNegative = 0.2
    """The minimum energy of a cluster that the merging treats as a photon."""
    min_hits: int = Field(default=5, ge=1, le=1000)
    """The minimum number of hits of a neutral particle."""
    min_hadron_gev: NonNegative = 0.11
    """The minimum energy of a neutral hadron."""


class ReclusteringSettings(Settings):
    """The full reclustering, in which a network divides each subcluster's energy between tracks and neutrals."""

    model: UserPath | None = None
    """A network file from `pfa train`. Default: the shipped network."""
    sharpness: float = Field(default=3.00, ge=0.2, le=10)
    """The exponent applied to a subcluster's predicted fractions. A high value favours the largest fraction."""
    neutral_odds: float = Field(default=1.12, gt=0, le=100)
    """A factor on the odds that a subcluster belongs to a neutral hadron."""
    region_mm: Length = 989
    """Neighbouring subclusters within this distance form one region, whose predicted neutral energy is conserved."""

    def get_network_path(self) -> Path:
        """Return `model`, or the path of the shipped network."""
        return self.model or SHIPPED_NETWORK_PATH


class April(Settings):
    """The settings of the APRIL reconstruction."""

    preset: Annotated[Literal["default", "paper", "rough"], Lowercase] = "default"
    """`paper` is the published algorithm; `rough` adds its hit removal. It sets `energy` and `reclustering`."""
    energy: Annotated[Literal["linear", "quadratic", "density"], Lowercase] = "density"
    """The estimator of a hadron's energy: `linear`, `quadratic` or `density`. It overrides the preset."""
    reclustering: Annotated[Literal["none", "hit-removal", "full"], Lowercase] = "full"
    """The step after the merging: `none`, `hit-removal` or `full`. It overrides the preset."""
    removal_chi: NonNegative = 2
    """Hit removal trims a charged cluster whose χ = (E − p) / (`merging.resolution` √p) is above this value."""
    track_driven: TrackDrivenSettings = TrackDrivenSettings()
    arbor: ArborSettings = ArborSettings()
    leftovers: UnlinkedHitSettings = UnlinkedHitSettings()
    merging: MergingSettings = MergingSettings()
    labels: LabelSettings = LabelSettings()
    sharing: ReclusteringSettings = ReclusteringSettings()
    presets: ClassVar = {"preset": PRESETS}
