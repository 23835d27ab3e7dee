from pylod import datasets as datasets

__version__: str
