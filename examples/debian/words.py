"""Prints the commonest words of a file: as many as the variable TOP says."""

import os
import re
import sys
from collections import Counter
from pathlib import Path

words = re.findall("[a-z]+", Path(sys.argv[1]).read_text().lower())
for word, count in Counter(words).most_common(int(os.environ["TOP"])):
    print(word, count)
