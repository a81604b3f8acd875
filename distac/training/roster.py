"""Which workers the server listens to, and how far it has heard each.

Only the driver admits a worker. So one that has been replaced, but lives on behind a broken network, is never heard.
"""

from dataclasses import dataclass

from distac.training.messages import Contribution


@dataclass
class Member:
    incarnation: int = 0
    sequence: int = 0  # of its latest message
    calls_taken: int = 0
    heard: bool = False


class Roster(dict[int, Member]):
    def holds(self, worker: int, incarnation: int) -> bool:
        return worker in self and self[worker].incarnation == incarnation

    def awaits_answer(self, contribution: Contribution) -> bool:
        worker = contribution.worker
        return self.holds(worker, contribution.incarnation) and self[worker].sequence <= contribution.sequence

    def is_new(self, contribution: Contribution) -> bool:
        """Note a member's message. False if it is a repeat."""
        member = self[contribution.worker]
        new, member.heard = contribution.sequence > member.sequence, True
        member.sequence, member.calls_taken = contribution.sequence, contribution.calls_taken
        return new
