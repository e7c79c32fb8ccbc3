from django.urls import path

from apps.sessions.lessons.views import staff, students

urlpatterns = [
    path("manage/<id:pk>/lesson/", staff.lesson, name="manage_lesson"),
    path("manage/<id:pk>/lesson/lower-hand/", staff.lower_hand, name="lower_students_hand"),
    path("manage/<id:pk>/lesson/put-off-pause/", staff.put_off_pause, name="put_off_class_pause"),
    path("classes/<id:pk>/", students.page, name="class"),
    path("classes/<id:pk>/hand/", students.hand, name="class_hand"),
    path("classes/<id:pk>/keep-running/", students.keep_running, name="class_keep_running"),
    path("classes/<id:pk>/start-for-me/", students.choose_start, name="class_start_for_me"),
    path("sessions/<id:pk>/staff/invite/", students.invite, name="invite_staff"),
    path("sessions/<id:pk>/staff/take-back/", students.take_back, name="uninvite_staff"),
]
