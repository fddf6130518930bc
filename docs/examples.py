"""An extension of griffe, the reader under mkdocstrings, which shows the example at the end of a docstring as code."""

import griffe


class FencedExamples(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring and "\n>>>" in obj.docstring.value:
            obj.docstring.value = obj.docstring.value.replace("\n>>>", "\n```pycon\n>>>", 1) + "\n```"
