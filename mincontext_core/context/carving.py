"""Building a text's node so that its documents and memories are nodes of their own."""

import json
from bisect import bisect_right
from collections import defaultdict

from mincontext_core.context import splitting
from mincontext_core.context.nodes import Grain, Node
from mincontext_core.context.regions import LabelIndex, Region, listed_documents, with_headers
from mincontext_core.context.text import JsonContainer, JsonString, Prose, node_for


def carve(text: str, regions: list[Region]) -> Node:
    """A node whose children are the regions and the paragraphs between them."""
    if not regions:
        return node_for(text)
    children: list[Node] = []
    position = 0
    for index, region in enumerate(regions):
        start = position
        if text[position : region.start].strip():
            children += map(node_for, splitting.paragraphs(text[position : region.start]))
            start = region.start
        following = regions[index + 1].start if index + 1 < len(regions) else len(text)
        gap = text[region.end : following]
        position = following - len(gap.lstrip())
        children.append(node_for(text[start:position]))
        children[-1].unit = region.unit
    children += map(node_for, splitting.paragraphs(text[position:]))
    node = Prose(text, Grain.PARAGRAPH)
    node.set_children(children)
    return node


def typed_json(node: Node, labels: LabelIndex) -> bool:
    """Type the documents inside `node`, if it is JSON. They stay where they are in the tree."""
    if not isinstance(node, JsonContainer):
        return False
    regions = labels.find(node.text)
    if not regions:
        value = json.loads(node.text[node.start : node.end], strict=False)
        labels = LabelIndex(list(listed_documents(value)))
        regions = labels.find(node.text)
    if regions:
        _type_members(node, regions, labels)
    return True


def _type_members(node: JsonContainer, regions: list[Region], labels: LabelIndex) -> None:
    """A document is the outermost list item, or else the value, that holds it and no other."""
    children = node.children()
    starts = [start for start, _ in node.spans]
    held: dict[int, list[Region]] = defaultdict(list)
    for region in regions:
        index = bisect_right(starts, region.start) - 1
        if index >= 0 and region.end <= node.spans[index][1]:
            start = starts[index]
            held[index].append(Region(region.start - start, region.end - start, region.unit))
    for index, inner in held.items():
        child = children[index]
        alone = all(region.unit == inner[0].unit and region.unit.origin for region in inner[1:])
        fills = inner[0].end - inner[0].start >= len(child.text) - 2
        if (
            alone
            and not child.members
            and (node.is_array or fills or not isinstance(child, JsonContainer))
        ):
            child.unit = inner[0].unit
        elif isinstance(child, JsonContainer):
            _type_members(child, inner, labels)
        elif isinstance(child, JsonString) and not typed_json(child.children()[0], labels):
            text = child.value
            child.set_children([carve(text, with_headers(text, labels.find(text)))])
