"""What Prometheus would read at `/metrics`."""

from prometheus_client.parser import text_string_to_metric_families

TOKEN = "for-prometheus"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}


class Scrape:
    def __init__(self, response):
        assert response.status_code == 200
        self.text = response.text
        self.samples = [sample for family in text_string_to_metric_families(self.text) for sample in family.samples]

    def all(self, name, **labels):
        return [
            each for each in self.samples if each.name == f"gshare_{name}" and labels.items() <= each.labels.items()
        ]

    def value(self, name, **labels):
        [sample] = self.all(name, **labels)
        return sample.value
