"""`make reference` rewrites the manual's tables from the code.

A page marks a region with `<!-- generated: NAME -->` and `<!-- end -->`. To add a kind of region, write a function
that returns Markdown and name it in `regions.WRITERS`. Words after `NAME, ` are passed to it as one argument.
"""
