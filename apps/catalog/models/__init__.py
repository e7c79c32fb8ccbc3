from apps.catalog.models.choices import AllowedRegistry, App, Image, Offering, Preset, default_apps, validate_apps
from apps.catalog.models.policies import MAX_POLICY_CPUS, MAX_POLICY_GPUS, Boost, Policy

__all__ = [
    "MAX_POLICY_CPUS",
    "MAX_POLICY_GPUS",
    "AllowedRegistry",
    "App",
    "Boost",
    "Image",
    "Offering",
    "Policy",
    "Preset",
    "default_apps",
    "validate_apps",
]
