"""The settings of one compilation, and the scheme that they force."""

from dataclasses import dataclass, replace

from lathe.compiler.options import Options
from lathe.errors import InputError, SettingError
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters
from lathe.progress import Progress
from lathe.spelling import setting

_OWN = {
    "tfhe": (
        *("pattern", "parameters", "bounds", "p_fail_per_bootstrap", "keys"),
        *("representation", "digit_bits", "lut_size", "send"),
    ),
    "bgv": ("adder", "unproven_variant"),
}
"""The settings that only one scheme has."""


@dataclass(frozen=True)
class Request:
    goal: Goal
    pattern: str | None
    parameters: Parameters | None
    options: Options
    progress: Progress | None

    def scheme(self) -> str:
        """Returns "tfhe", "bgv", "mixed" or "auto". A choice that only one scheme has forces that scheme.

        A reusable program is in TFHE unless BGV is forced, since only its values can be stored small, or moved.
        """
        goal, options = self.goal, self.options
        chosen = {"pattern": self.pattern, "parameters": self.parameters, "bounds": goal.bounds, **vars(options)}
        chosen |= {"p_fail_per_bootstrap": goal.per_bootstrap, "keys": goal.keys != "binary"}
        forcing = {scheme: [setting(name) for name in names if chosen[name]] for scheme, names in _OWN.items()}
        if options.scheme == "mixed":
            others = [*forcing["tfhe"], *forcing["bgv"], *filter(None, [options.layout and setting("layout")])]
            others += [setting("reusable")] * options.reusable
            if others := others + [setting("output_ranges")] * bool(options.pins):
                raise InputError(
                    f"{others[0]} is for one scheme, so it cannot be combined with {setting('scheme', 'mixed')}"
                )
            return "mixed"
        if options.scheme in forcing:
            forcing[options.scheme].insert(0, setting("scheme", options.scheme))
        if all(forcing.values()):
            raise InputError(f"{forcing['tfhe'][0]} is for TFHE, so it cannot be combined with {forcing['bgv'][0]}")
        if options.adder and options.layout != "bits":
            raise SettingError("adder", f"it works on bits, so it needs {setting('layout', 'bits')}")
        if options.unproven_variant == "ss" and options.public_key:
            raise SettingError("public_key", "the variant ss has no small secret, and so no public key")
        return next((scheme for scheme, causes in forcing.items() if causes), "tfhe" if options.reusable else "auto")

    def without_layout(self) -> "Request":
        return replace(
            self, options=replace(self.options, layout=None, pins=self.options.pins and self.options.pins.keys_only())
        )
