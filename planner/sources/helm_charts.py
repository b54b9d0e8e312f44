"""Whether a document is values for one of Airflow's Helm charts, and where in it they are."""

from typing import Any

from planner.sources.loose import mapping

# Mappings merge key by key and lists are replaced, as in Helm.
Values = dict[str, Any]

COMPONENTS = ("workers", "scheduler", "triggerer")
OFFICIAL_KEYS = {"airflowVersion", "defaultAirflowTag", "executor", "config", *COMPONENTS}
COMMUNITY_KEYS = {"image", "executor", "config", "extraEnv", "legacyCommands", "pools"}
# Keys that are typical of these charts, by the section that holds them.
TYPICAL_KEYS = {
    "config": {"core", "celery", "operators", "scheduler"},
    "dags": {"gitSync", "persistence"},
    "data": {"metadataSecretName", "metadataConnection", "brokerUrl", "brokerUrlSecretName"},
    "images": {"airflow"},
}
# What the two charts have at the top, and under a component. Other charts have many of them too.
TOP_KEYS = {
    *OFFICIAL_KEYS,
    *TYPICAL_KEYS,
    *("webserver", "web", "apiServer", "dagProcessor", "flower", "statsd", "pgbouncer", "redis", "postgresql"),
    *("env", "extraEnv", "extraEnvFrom", "secret", "extraSecrets", "extraConfigMaps", "extraManifests", "ingress"),
    *("logs", "labels", "nodeSelector", "tolerations", "affinity", "volumes", "volumeMounts", "registry", "rbac"),
    *("fernetKey", "fernetKeySecretName", "webserverSecretKey", "webserverSecretKeySecretName", "uid", "gid"),
    *("serviceAccount", "serviceMonitor", "externalDatabase", "externalRedis", "nameOverride", "fullnameOverride"),
    *("createUserJob", "migrateDatabaseJob", "cleanup", "securityContext", "securityContexts", "networkPolicies"),
}
COMPONENT_KEYS = {
    *("replicas", "enabled", "command", "args", "env", "extraEnv", "keda", "hpa", "autoscaling", "celery", "sets"),
    *("queue", "resources", "persistence", "nodeSelector", "tolerations", "affinity", "serviceAccount"),
    *("labels", "annotations", "podLabels", "podAnnotations", "priorityClassName", "topologySpreadConstraints"),
    *("extraVolumes", "extraVolumeMounts", "extraContainers", "extraInitContainers", "extraPipPackages"),
    *("livenessProbe", "startupProbe", "logGroomerSidecar", "logCleanup", "waitForMigrations", "safeToEvict"),
    *("securityContext", "securityContexts", "podDisruptionBudget", "strategy", "updateStrategy", "hostAliases"),
    *("terminationGracePeriodSeconds", "terminationPeriod", "containerLifecycleHooks", "revisionHistoryLimit"),
    *("kubernetes", "kerberosSidecar", "runtimeClassName", "podManagementPolicy", "enableDefault", "capacity"),
}


def is_community(values: Values) -> bool:
    own = mapping(values, "airflow")
    config_is_flat = not any(isinstance(value, dict) for value in mapping(own, "config").values())
    return bool(own.keys() & COMMUNITY_KEYS) and config_is_flat and not own.keys() & (OFFICIAL_KEYS - COMMUNITY_KEYS)


def find_values(document: Any, depth: int = 2, path: str = "") -> Values | None:
    """The chart's values: the document itself, or what a wrapper chart holds under one of its keys."""
    values = mapping(document)
    if _is_airflows(values, path):
        return values
    if depth:
        for key in sorted(values, key=lambda key: "airflow" not in key):
            if found := find_values(values[key], depth - 1, f"{path}/{key}"):
                return found
    return None


def _is_airflows(values: Values, path: str) -> bool:
    if values.keys() & {"airflowVersion", "defaultAirflowTag"} or is_community(values):
        return True
    if any(mapping(values, section).keys() & keys for section, keys in TYPICAL_KEYS.items()):
        return True
    is_in_place = not path or "airflow" in path or path.endswith("/values")
    names_an_executor = "Executor" in str(values.get("executor"))
    if not has_components(values):
        return names_an_executor and is_in_place
    if names_an_executor or "airflow" in f"{path} {values}".lower():
        return True
    # A small override need not name Airflow, but it has no key that the charts lack.
    return is_in_place and not foreign_keys(values)


def has_components(values: Values) -> bool:
    """Other files have a `scheduler` too, so a section counts only if it holds a key that the charts have there."""
    return any(mapping(values, component).keys() & COMPONENT_KEYS for component in COMPONENTS)


def foreign_keys(values: Values) -> list[str]:
    foreign = [key for key in values if key not in TOP_KEYS]
    for component in COMPONENTS:
        foreign += [f"{component}.{key}" for key in mapping(values, component) if key not in COMPONENT_KEYS]
    return foreign


def is_bitnami(document: Any) -> bool:
    """Its keys look like the other charts', but its workers are elsewhere in it."""
    for values in (mapping(document), mapping(document, "airflow")):
        sections = [mapping(values, component) for component in ("worker", "scheduler", "web")]
        if any(section.keys() & {"replicaCount", "extraEnvVars"} for section in sections):
            return True
    return False
