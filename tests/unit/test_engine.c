#include "base/text.h"
#include "proc/engine.h"
#include "unit.h"

struct row {
	char *command[12];
	const char *engine;
};

#define SH(script)                 \
	{                          \
		"sh", "-c", script \
	}

static void check_rows(const struct row *rows, size_t count)
{
	for (const struct row *row = rows; row < rows + count; row++) {
		const char *words[ENGINE_WORDS_MAX];
		struct engine engine = { 0 };
		char line[256];
		struct text text = TEXT(line);

		check_int(row->command[2], engine_parse(row->command, &engine), *row->engine != 0);
		for (size_t i = 0; i < engine_arguments(&engine, words); i++)
			text_add(&text, "%s%s", i ? "|" : "", words[i]);
		check_text(row->command[2], line, row->engine);
	}
}

static void the_engine_is_found_with_its_own_options(void **state)
{
	static const struct row rows[] = {
		{ { "docker", "run", "image" }, "docker" },
		{ { "/opt/bin/podman", "container", "create", "image" }, "/opt/bin/podman" },
		{ { "nerdctl", "-n", "k8s.io", "--debug", "run" }, "nerdctl|-n|k8s.io|--debug" },
		{ { "timeout", "1h", "docker", "--context=gpu", "run" }, "docker|--context=gpu" },
		{ { "env", "DOCKER_HOST=x y", "docker", "run" }, "env|DOCKER_HOST=x y|docker" },
		{ { "sudo", "-E", "docker", "run" }, "sudo|-n|-E|docker" },
		{ { "sudo", "bash", "-lc", "docker run image" }, "sudo|-n|docker" },
		{ SH("cd a&&docker pull x; exec docker \\\n run $ARGS x"), "docker" },
		{ SH("id=$(podman --root '/a b' run -d x)"), "podman|--root|/a b" },
		{ SH("export DOCKER_HOST=\"x\"\ndocker run x"), "env|DOCKER_HOST=x|docker" },
		{ SH("sudo true; docker run x"), "docker" },
	};

	(void)state;
	check_rows(rows, ARRAY_SIZE(rows));
}

static void what_only_a_shell_could_expand_is_left_out(void **state)
{
	static const struct row rows[] = {
		{ SH("DOCKER_HOST=$X docker -H $Y run x"), "docker" },
		{ SH("$HOME/bin/podman $FLAGS run x"), "podman" },
	};

	(void)state;
	check_rows(rows, ARRAY_SIZE(rows));
}

static void other_commands_make_no_container(void **state)
{
	static const struct row rows[] = {
		{ { "docker", "compose", "run" }, "" },
		{ { "docker", "exec", "box", "run" }, "" },
		{ { "python", "bot.py", "docker run x" }, "" },
		{ { "ssh", "host", "docker", "run" }, "" },
		{ SH("echo docker run # ; docker run"), "" },
		{ SH("docker; run"), "" },
		{ SH("docker container"), "" },
		{ SH("grep 'docker run \\"), "" },
	};

	(void)state;
	check_rows(rows, ARRAY_SIZE(rows));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_engine_is_found_with_its_own_options),
		cmocka_unit_test(what_only_a_shell_could_expand_is_left_out),
		cmocka_unit_test(other_commands_make_no_container),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
