// The page of a sweep.

const judged = judgedFigure(figures.points), points = bestFirst(figures.points, judged);
const best = recommended(points, judged), choice = new Choice();
const views = { Charts: chartsSection(points, judged, choice), Details: designSection(points, choice), Table: pointsTable(points, judged, choice) };
choice.set(points.indexOf(best.point), views.Table);

// A dot leads to its row, which is marked and brought onto the table's page.
const pointBar = chosenBar(choice, (number) => [
  bold(`#${points[number].number}`), ` ${designText(points[number])} `, points[number].command && copyButton("Copy its command", points[number].command),
], views);

publish(
  {
    kicker: "sweep", title: `Which design for ${figures.title}?`,
    subtitles: [`${counted(figures.all_points, "point")}, over ${listed(Object.keys(figures.keys))}`],
    answers: [sweepVerdict(best), sweepCards(points, judged, best.point)],
  },
  views.Charts, section("Every point, the best first", views.Table, notesTable(points)), views.Details, findingsSection(figures.findings), pointBar);
