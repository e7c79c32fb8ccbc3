from apps.sessions.models import Job, Sweep


def submit(world, user, **order):
    """A job or, with `array`, a sweep, once it has gone as far as it can."""
    model, path = (Sweep, "sweeps") if "array" in order else (Job, "jobs")
    response = world.api(user).post(f"/api/v1/{path}", {"command": ["python", "train.py"], **order})
    assert response.status_code == 201, response.text
    world.run_task("release_jobs")
    world.settle()
    return model.objects.get(pk=response.data["id"])
