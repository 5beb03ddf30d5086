/* Uses the host through newlib's semihosting. Each pair of arguments is a verb and its object. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern char __stack[];
extern void _start(void);
extern int _rename(const char *, const char *), _system(const char *);

static int obey(const char *verb, const char *object)
{
    char line[64] = "";
    if (!strcmp(verb, "exit")) exit(atoi(object));
    if (!strcmp(verb, "remove")) return !remove(object);
    if (!strcmp(verb, "rename")) return !_rename("note.txt", object);
    if (!strcmp(verb, "system")) return !_system(object);
    FILE *file = fopen(object, verb);
    if (!file) return 0;
    if (!strcmp(verb, "r")) {
        fseek(file, -4, SEEK_END);
        printf("%s ", fgets(line, sizeof line, file));
    } else {
        fputs("new!", file);
    }
    return !fclose(file);
}

int main(int count, char **words)
{
    printf("%s has %d arguments\n", words[0], count - 1);
    for (int n = 1; n + 1 < count; n += 2) puts(obey(words[n], words[n + 1]) ? "done" : "refused");
    return !malloc(1000);
}

void reset(void)
{
    *(volatile unsigned *)0xE000ED88 = 0xF << 20; /* newlib uses the floating-point unit */
    __asm__ volatile("isb");
    _start();
}

__attribute__((section(".vectors"), used)) static const void *const vectors[16] = {__stack, reset};
