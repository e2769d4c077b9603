#include "gpu/pci.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static bool take_field(const char **cursor, unsigned long max, char terminator, uint32_t *ret)
{
	char *end;
	unsigned long value = strtoul(*cursor, &end, 16);

	if (!isxdigit((unsigned char)**cursor) || value > max || *end != terminator)
		return false;
	*cursor = end + 1;
	*ret = (uint32_t)value;
	return true;
}

int pci_parse(const char *string, uint64_t *ret)
{
	bool has_domain = strchr(string, ':') != strrchr(string, ':');
	uint32_t domain = 0, bus, device, function;

	if ((has_domain && !take_field(&string, UINT32_MAX, ':', &domain)) ||
	    !take_field(&string, 0xff, ':', &bus) || !take_field(&string, 0x1f, '.', &device) ||
	    !take_field(&string, 7, '\0', &function))
		return -EINVAL;

	*ret = pci_address(domain, bus, device, function);
	return 0;
}

struct label pci_format(uint64_t address)
{
	unsigned int low = address & 0xffff;
	struct label label;

	text_format(label.text, "%04x:%02x:%02x.%x", (unsigned int)(address >> 16), low >> 8,
		    low >> 3 & 0x1f, low & 7);
	return label;
}
