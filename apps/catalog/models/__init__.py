from apps.catalog.models.choices import AllowedRegistry, App, Image, Offering, Preset, default_apps, validate_apps
from apps.catalog.models.policies import MAX_POLICY_CPUS, MAX_POLICY_GPUS, Boost, Policy
from apps.catalog.models.restrictions import RESTRICTABLE, Restriction

__all__ = [
    "MAX_POLICY_CPUS",
    "MAX_POLICY_GPUS",
    "RESTRICTABLE",
    "AllowedRegistry",
    "App",
    "Boost",
    "Image",
    "Offering",
    "Policy",
    "Preset",
    "Restriction",
    "default_apps",
    "validate_apps",
]
