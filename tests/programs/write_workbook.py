"""Saves a JSON list of rows as a workbook, with openpyxl: write_workbook.py ROWS.json BOOK.xlsx."""

import json
import sys
from pathlib import Path

from openpyxl import Workbook

book = Workbook()
for row in json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")):
    book.active.append(row)
book.save(sys.argv[2])
