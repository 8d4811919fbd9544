// Categories. A variable or an event belongs to the one that the first word of its name gives.
#include "generated/tools.h"
#include "mpit/interface.h"
#include "util/memory.h"
#include "util/setting.h"
#include <ctype.h>
#include <string.h>
#include <strings.h>

static char **categories;
static size_t category_count;

static const char *without_prefix(const char *name)
{
    size_t length = strlen(VB_SETTING_PREFIX);
    return strncmp(name, VB_SETTING_PREFIX, length) == 0 ? name + length : name;
}

static bool belongs(const char *name, const char *category)
{
    const char *word = without_prefix(name);
    size_t length = strcspn(word, "_");
    return strlen(category) == length && strncasecmp(word, category, length) == 0;
}

static void add_category_of(const char *name)
{
    for (size_t index = 0; index < category_count; index++)
        if (belongs(name, categories[index]))
            return;
    const char *word = without_prefix(name);
    char *category = vb_format("%.*s", (int)strcspn(word, "_"), word);
    for (char *letter = category; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    categories = vb_realloc(categories, category_count + 1, sizeof *categories);
    categories[category_count++] = category;
}

static size_t count_categories(void)
{
    static const struct vb_mpit_list *const lists[] = {&vb_mpit_cvars, &vb_mpit_pvars,
                                                       &vb_mpit_events};
    if (categories)
        return category_count;
    for (size_t list = 0; list < VB_LENGTH(lists); list++)
        for (size_t index = 0; index < lists[list]->count(); index++)
            add_category_of(lists[list]->name(index));
    return category_count;
}

static const char *name_at(size_t index)
{
    return categories[index];
}

const struct vb_mpit_list vb_mpit_categories = {count_categories, name_at};

// Counts the category's members in `list`, and gives the first `capacity` of them.
static int members(int category, const struct vb_mpit_list *list, int capacity, int *indices)
{
    int count = 0;
    for (size_t index = 0; index < list->count(); index++) {
        if (!belongs(list->name(index), categories[category]))
            continue;
        if (count < capacity)
            indices[count] = (int)index;
        count++;
    }
    return count;
}

int vb_mpit_members(int category, const struct vb_mpit_list *list, int capacity, int *indices)
{
    VB_MPIT_REQUIRE(vb_mpit_has_index(&vb_mpit_categories, category), MPI_T_ERR_INVALID_INDEX);
    VB_MPIT_REQUIRE(capacity == 0 || (capacity > 0 && indices), MPI_T_ERR_INVALID);
    members(category, list, capacity, indices);
    return MPI_SUCCESS;
}

int vb_api_t_category_get_info(int index, char *name, int *name_length, char *description,
                               int *description_length, int *cvars, int *pvars, int *subcategories)
{
    VB_MPIT_REQUIRE(vb_mpit_has_index(&vb_mpit_categories, index), MPI_T_ERR_INVALID_INDEX);
    char *help = vb_format("Variables and events whose names start with %s.", name_at(index));
    vb_mpit_give_text(name, name_length, name_at(index));
    vb_mpit_give_text(description, description_length, help);
    free(help);
    VB_MPIT_GIVE(cvars, members(index, &vb_mpit_cvars, 0, NULL));
    VB_MPIT_GIVE(pvars, members(index, &vb_mpit_pvars, 0, NULL));
    VB_MPIT_GIVE(subcategories, 0);
    return MPI_SUCCESS;
}

int vb_api_t_category_get_num_events(int index, int *count)
{
    VB_MPIT_REQUIRE(vb_mpit_has_index(&vb_mpit_categories, index), MPI_T_ERR_INVALID_INDEX);
    VB_MPIT_REQUIRE(count, MPI_T_ERR_INVALID);
    *count = members(index, &vb_mpit_events, 0, NULL);
    return MPI_SUCCESS;
}

int vb_api_t_category_get_categories(int index, int capacity VB_UNUSED, int indices[] VB_UNUSED)
{
    VB_MPIT_REQUIRE(vb_mpit_has_index(&vb_mpit_categories, index), MPI_T_ERR_INVALID_INDEX);
    return MPI_SUCCESS; // None holds another.
}

int vb_api_t_category_changed(int *update_number)
{
    VB_MPIT_REQUIRE(update_number, MPI_T_ERR_INVALID);
    *update_number = 0; // Everything is declared when the library is linked.
    return MPI_SUCCESS;
}
