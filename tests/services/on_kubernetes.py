"""The Kubernetes files against their schemas, offline."""

import copy
from importlib.metadata import distribution
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml

FOLDER = Path(__file__).parents[2] / "cluster-configs/kubernetes"
KUBERNETES = "1.33"
CRD = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds/daskcluster.yaml"


def documents(name):
    return list(yaml.safe_load_all((FOLDER / name).read_text()))


def strict(schema):
    """Kubernetes would drop an unknown key in silence."""
    if not isinstance(schema, dict):
        return schema
    closed = (
        {"additionalProperties": False}
        if schema.get("type") == "object" and "properties" in schema
        else {}
    )
    return closed | {key: strict(value) for key, value in schema.items()}


def validate(document):
    """kubernetes-validate passes any DaskCluster, so that goes by the operator's own schema."""
    if document["kind"] != "DaskCluster":
        return kubernetes_validate.validate(document, KUBERNETES, strict=True)
    definition = yaml.safe_load(distribution("dask-kubernetes").locate_file(CRD).read_text())[
        "spec"
    ]
    (version,) = definition["versions"]
    assert document["apiVersion"] == f"{definition['group']}/{version['name']}"
    schema = strict(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    jsonschema.Draft4Validator(schema).validate(document["spec"])


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("*.yaml")))
def test_each_file_is_valid_and_a_typo_would_not_be(name):
    for document in documents(name):
        validate(document)
        wrong = copy.deepcopy(document)
        wrong.get("spec", wrong)["replicsa"] = 1
        with pytest.raises((jsonschema.ValidationError, kubernetes_validate.ValidationError)):
            validate(wrong)


def test_the_pods_agree_on_their_image_and_storage():
    (cluster,), (_, job) = documents("dask-cluster.yaml"), documents("cronjob.yaml")
    pods = [cluster["spec"][role]["spec"] for role in ("scheduler", "worker")]
    pods.append(job["spec"]["jobTemplate"]["spec"]["template"]["spec"])
    claim, variables = (each["metadata"]["name"] for each in documents("shared.yaml"))
    assert len({pod["containers"][0]["image"] for pod in pods}) == 1
    for pod in pods:
        assert pod["volumes"][0]["persistentVolumeClaim"]["claimName"] == claim
        assert pod["containers"][0]["volumeMounts"][0] == {"name": "data", "mountPath": "/data"}
        assert pod["containers"][0]["envFrom"] == [{"configMapRef": {"name": variables}}]
