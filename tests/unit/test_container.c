#include "proc/container.h"
#include "unit.h"

#define HALF "0123456789abcdef0123456789abcdef"
#define ID HALF HALF
#define OTHER HALF "fedcba9876543210fedcba9876543210"

static struct containers parse(const char *cgroups)
{
	struct containers containers = { 0 };

	containers_parse_cgroups(cgroups, &containers);
	return containers;
}

static void only_a_whole_id_is_one(void **state)
{
	static const char *const wrong[] = {
		"",	    " " ID, "0123456789ab",
		HALF,	    ID "0", ID "x",
		ID "\n" ID, "-" ID, HALF "0123456789ABCDEF0123456789ABCDEF",
	};
	struct container_id id = { "" };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		check_int(wrong[i], container_parse_id(wrong[i], &id), false);
	assert_string_equal(id.text, "");
	assert_true(container_parse_id(ID, &id));
	assert_true(container_parse_id(OTHER "\r\n", &id));
	assert_string_equal(id.text, OTHER);
}

static void each_engines_cgroup_names_its_container(void **state)
{
	static const char *const cgroups[] = {
		"0::/docker/" ID "\n",
		"0::/system.slice/docker-" ID ".scope\n",
		"0::/../docker-" ID ".scope/init.scope\n",
		"12:pids:/docker/" ID "\n11:cpu,cpuacct:/docker/" ID "\n0::/\n",
		"1:name=systemd:/system.slice/docker-" ID ".scope\n0::/system.slice/x.service\n",
		"0::/user.slice/user-1000.slice/user@1000.service/user.slice/docker-" ID ".scope\n",
		"0::/libpod_parent/libpod-" ID "\n",
		"0::/machine.slice/libpod-" ID ".scope/container\n",
		"0::/system.slice/train.service/libpod-payload-" ID "\n",
		"0::/default/" ID "\n",
		"0::/system.slice/nerdctl-" ID ".scope\n",
		"4:memory:/system.slice/containerd.service/system.slice:nerdctl:" ID "\n",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cgroups); i++) {
		struct containers found = parse(cgroups[i]);

		check_int(cgroups[i], (int)found.count, 1);
		assert_string_equal(found.ids[0].text, ID);
	}
}

static void other_cgroups_name_none(void **state)
{
	static const char *const cgroups[] = {
		"",
		"0::/\n",
		"0::/docker/" HALF "\n",
		"0::/docker/" ID "0\n",
		"0::/docker/0" ID "\n",
		"0::/docker/" ID "x\n",
		"0::/docker/" ID, /* It was cut off, perhaps in a longer name. */
		"0::/machine.slice/libpod-conmon-" ID ".scope\n",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cgroups); i++)
		check_int(cgroups[i], (int)parse(cgroups[i]).count, 0);
}

static void a_container_inside_another_is_in_both(void **state)
{
	struct containers inner = parse("0::/docker/" ID "/docker/" OTHER "\n");
	struct containers outer = parse("0::/docker/" ID "\n");
	struct containers apart = parse("0::/docker/" OTHER "\n");

	(void)state;
	assert_true(containers_overlap(&inner, &outer));
	assert_true(containers_overlap(&inner, &apart));
	assert_false(containers_overlap(&outer, &apart));
	assert_false(containers_have(&inner, &(struct container_id){ "" }));
}

static void the_oldest_makes_room(void **state)
{
	struct containers containers = { 0 };
	struct container_id id = { ID };

	(void)state;
	for (int i = 0; i <= CONTAINERS_MAX; i++) {
		id.text[0] = (char)('0' + i);
		containers_add(&containers, &id);
	}
	assert_int_equal(containers.count, CONTAINERS_MAX);
	assert_true(containers_have(&containers, &id));
	assert_false(containers_have(&containers, &(struct container_id){ ID }));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_whole_id_is_one),
		cmocka_unit_test(each_engines_cgroup_names_its_container),
		cmocka_unit_test(other_cgroups_name_none),
		cmocka_unit_test(a_container_inside_another_is_in_both),
		cmocka_unit_test(the_oldest_makes_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
