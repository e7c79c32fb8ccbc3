"""The parts of the kubelet's device plugin and pod resources APIs that the plugin uses."""

from workers.device_plugin.rpc import Package

VERSION = "v1beta1"
HEALTHY, UNHEALTHY = "Healthy", "Unhealthy"
OPTIONS = {"get_preferred_allocation_available": True}  # Without `pre_start_required`, there is no PreStartContainer.

# Under the kubelet's own folder.
PLUGIN_FOLDER = "device-plugins"
REGISTRATION_SOCKET = f"{PLUGIN_FOLDER}/kubelet.sock"
POD_RESOURCES_SOCKET = "pod-resources/kubelet.sock"

_plugins = Package(
    VERSION,
    Empty={},
    RegisterRequest={
        1: "string version",
        2: "string endpoint",
        3: "string resource_name",
        4: "DevicePluginOptions options",
    },
    DevicePluginOptions={1: "bool pre_start_required", 2: "bool get_preferred_allocation_available"},
    ListAndWatchResponse={1: "repeated Device devices"},
    Device={1: "string ID", 2: "string health", 3: "TopologyInfo topology"},
    TopologyInfo={1: "repeated NUMANode nodes"},
    NUMANode={1: "int64 ID"},
    PreferredAllocationRequest={1: "repeated ContainerPreferredAllocationRequest container_requests"},
    ContainerPreferredAllocationRequest={
        1: "repeated string available_deviceIDs",
        2: "repeated string must_include_deviceIDs",
        3: "int32 allocation_size",
    },
    PreferredAllocationResponse={1: "repeated ContainerPreferredAllocationResponse container_responses"},
    ContainerPreferredAllocationResponse={1: "repeated string deviceIDs"},
    AllocateRequest={1: "repeated ContainerAllocateRequest container_requests"},
    ContainerAllocateRequest={1: "repeated string devices_ids"},
    AllocateResponse={1: "repeated ContainerAllocateResponse container_responses"},
    ContainerAllocateResponse={1: "repeated MapEntry envs", 3: "repeated DeviceSpec devices"},
    MapEntry={1: "string key", 2: "string value"},  # On the wire, a map is a list of these.
    DeviceSpec={1: "string container_path", 2: "string host_path", 3: "string permissions"},
)
REGISTER = _plugins.method("Registration", "Register", "RegisterRequest", "Empty")
GET_OPTIONS = _plugins.method("DevicePlugin", "GetDevicePluginOptions", "Empty", "DevicePluginOptions")
LIST_AND_WATCH = _plugins.method("DevicePlugin", "ListAndWatch", "Empty", "ListAndWatchResponse")
PREFER = _plugins.method(
    "DevicePlugin", "GetPreferredAllocation", "PreferredAllocationRequest", "PreferredAllocationResponse"
)
ALLOCATE = _plugins.method("DevicePlugin", "Allocate", "AllocateRequest", "AllocateResponse")

_pod_resources = Package(
    "v1",
    ListPodResourcesRequest={},
    ListPodResourcesResponse={1: "repeated PodResources pod_resources"},
    PodResources={1: "string name", 2: "string namespace", 3: "repeated ContainerResources containers"},
    ContainerResources={2: "repeated ContainerDevices devices"},
    ContainerDevices={1: "string resource_name", 2: "repeated string device_ids"},
)
LIST_PODS = _pod_resources.method("PodResourcesLister", "List", "ListPodResourcesRequest", "ListPodResourcesResponse")
