"""The page of one model on every board."""

from npusim.report.page import page
from npusim.studies.boards.records import Boards


def boards_page(found: Boards) -> str:
    return page(found.to_json(), "boards")
