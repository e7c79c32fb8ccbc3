from apps.runtimes.kubernetes import pull_errors


def test_the_cause_is_given_without_each_layers_repetition_of_the_image():
    message = (
        'Failed to pull image "lab:1": rpc error: code = Unknown desc = failed to pull and unpack image "lab:1": '
        'failed to resolve reference "lab:1": 429 Too Many Requests'
    )
    container = {"image": "lab:1", "state": {"waiting": {"reason": "ErrImagePull", "message": message}}}

    assert pull_errors.of(container, []).message == "429 Too Many Requests"
