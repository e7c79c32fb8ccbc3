from django.urls import path

from apps.people.views import departures, imports, invitations, my_groups, people, scopes, terms

urlpatterns = [
    path("end-of-term/", terms.files, name="term_files"),
    path("groups/", my_groups.my_groups, name="my_groups"),
    path("groups/memberships/<id:pk>/leave/", my_groups.leave, name="leave_group"),
    path("groups/memberships/<id:pk>/stay/", my_groups.stay, name="stay_in_group"),
    path("invitations/<id:pk>/", invitations.accept, name="invitation"),
    path("invitations/<id:pk>/accept/", my_groups.answer, {"accepts": True}, name="accept_invitation"),
    path("invitations/<id:pk>/decline/", my_groups.answer, {"accepts": False}, name="decline_invitation"),
    path("manage/", scopes.manage, name="manage"),
    path("manage/<id:pk>/delete/", scopes.delete_group, name="delete_group"),
    path("manage/<id:pk>/groups/new/", scopes.new_group, name="new_group"),
    path("manage/<id:pk>/people/", people.people, name="manage_people"),
    path("manage/<id:pk>/people/add/", people.add, name="add_person"),
    path("manage/<id:pk>/people/import/", imports.upload, name="import_people"),
    path("manage/<id:pk>/people/remove/", departures.remove, name="remove_people"),
    path("manage/<id:pk>/rename/", scopes.rename_group, name="rename_group"),
    path("manage/<id:pk>/sessions/", scopes.sessions, name="manage_sessions"),
    path("manage/<id:pk>/term/", terms.term, name="manage_term"),
    path("manage/<id:pk>/term/call-off/", terms.call_off, name="call_off_term_end"),
    path("manage/<id:pk>/term/next/", terms.start_next, name="start_next_term"),
    path("manage/<id:pk>/time-zone/", scopes.time_zone, name="set_time_zone"),
    path("manage/imports/<id:pk>/", imports.review, name="import"),
    path("manage/invitations/<id:pk>/link/", invitations.link, name="invitation_link"),
    path("manage/invitations/<id:pk>/resend/", invitations.resend, name="resend_invitation"),
    path("manage/invitations/<id:pk>/revoke/", invitations.revoke, name="revoke_invitation"),
    path("manage/memberships/<id:pk>/", people.edit, name="edit_membership"),
    path("manage/people/<id:pk>/disable/", departures.set_active, {"is_active": False}, name="disable_person"),
    path("manage/people/<id:pk>/enable/", departures.set_active, {"is_active": True}, name="enable_person"),
]
