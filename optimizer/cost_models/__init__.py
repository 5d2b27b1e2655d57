"""What each operation costs: in seconds, in arithmetic operations, or in bytes of key."""

from lathe.optimizer.cost_models.key_size import KeySize
from lathe.optimizer.cost_models.measured_time import MeasuredTime
from lathe.optimizer.cost_models.model import CostModel, total_cost
from lathe.optimizer.cost_models.operations import OperationCount

__all__ = ["CostModel", "KeySize", "MeasuredTime", "OperationCount", "total_cost"]
