import sys

from pylod.cli.main import main

sys.exit(main())
