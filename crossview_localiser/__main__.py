"""`python -m crossview_localiser`, which is what `torchrun -m` needs."""

import sys

from crossview_localiser.tools.cli.main import main

sys.exit(main())
