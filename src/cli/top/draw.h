/* Puts a view on a canvas. Nothing here asks the machine about anything but the time. */
#pragma once

#include "cli/top/table.h"

void draw_screen(struct canvas *canvas, struct view *view);

/* Its parts. */
void draw_gpus(struct canvas *canvas, struct area area, int strips, struct view *view);
void draw_graphs(struct canvas *canvas, struct area area, const struct view *view);
void draw_jobs(struct canvas *canvas, struct area area, struct view *view);
void draw_queue(struct canvas *canvas, struct area area, struct view *view);
void draw_dialog(struct canvas *canvas, const struct view *view);

/* Opens a part with a rule, and leaves @pen after the @title for more to be said. */
void draw_title(struct pen *pen, const char *title);

/* Ends such a line with the rule, and says how much of @pane is out of sight. */
void draw_title_end(struct pen *pen, const struct view *view, enum pane pane);
