"""Naming what held a run back, from where its workers' time went."""

from collections.abc import Mapping
from typing import Any

from distac.config import Config

_WORDS = {
    "environment": "the environment",
    "acting": "acting",
    "gradients": "gradients",
    "waiting_for_server": "waiting for the server",
    "waiting_for_others": "waiting for the other workers",
}


def bottleneck(config: Config, summary: Mapping[str, Any], known_env: bool) -> str | None:
    if not (total := sum(summary["time"].values())) or not summary["seconds"]:
        return None
    shares = dict(sorted(((part, seconds / total) for part, seconds in summary["time"].items()), key=lambda s: -s[1]))
    words = _WORDS | ({"waiting_for_server": "the server"} if config.local else {})
    (largest, share), *others = shares.items()
    rest = ", ".join(f"{words[part]} {each:.0%}" for part, each in others if each >= 0.005)
    advice = _advice(largest, config, summary["server_busy"])
    if not known_env and config.envs_per_worker == 1 and config.ship == "gradients" and shares["environment"] < 0.5:
        advice = "If the environment allows several copies in one process, --envs-per-worker 16 would be faster."
    return f"The bottleneck is {words[largest]}: {share:.0%} of the time{f' ({rest})' if rest else ''}.\n{advice}"


def _advice(part: str, config: Config, server_busy: float) -> str:
    if part == "waiting_for_others":
        return "A smaller --quorum would leave the slow ones behind."
    if part == "waiting_for_server" and config.ship == "rollouts" and server_busy > 0.5:
        return "More workers would not help; fewer gradient steps, a smaller network or a GPU would."
    if part == "waiting_for_server":
        return "A longer --rollout or more --envs-per-worker would mean fewer messages."
    if part == "environment":
        return "More --workers would be faster, on more cores" + (" and without --local." if config.local else ".")
    return "More --envs-per-worker would spread that cost, and more --workers on more cores would share it."
