from phy.receiver.evm import EvmParts as Residue  # noqa: F401
from phy.receiver.evm import split_error as split_error
