"""The memory check: replay leaves out the samples whose label the label memory disputes."""

from dataclasses import dataclass

from askfirst.training.orders import Order, undisputed
from askfirst.training.part import Part, Stage


@dataclass
class MemoryCheck(Part):
    """Has a sample written again if a trusted memory gives its text another label."""

    needs_old_tasks = True

    def orders(self, order: Order, stage: Stage) -> list[Order]:
        return [undisputed(order, stage.memory)]
