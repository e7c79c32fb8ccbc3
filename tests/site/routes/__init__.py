"""What each caller gets from each route, with a module for each part of the product.

In a `TABLE`, the owner, the peer and the guest are in one group, which the group admin and the org admin run.
The stranger runs another group and another organization. "in" is a redirect to the sign-in page.
Each model in the admin has the same five routes, and `ADMIN_MODELS` says what a super_admin may do besides look.
`add_to(scene)` makes the rows that a part's routes are about, and the bodies that they are sent.
"""
