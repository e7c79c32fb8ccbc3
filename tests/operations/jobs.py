from apps.sessions.models import Job


def submit(world, user, **order):
    answer = world.api(user).post("/api/v1/jobs", {"command": ["train"], **order})
    assert answer.status_code == 201, answer.data
    return Job.objects.get(pk=answer.data["id"])
