"""2,000 made-up tools: each of 20 actions on each of 100 things.

After each name comes another way to say it, which shares no word with it. These are model-labelled.
"""

from itertools import product

ACTIONS = """
create: make a new; get: show me one; list: enumerate every; update: edit the; delete: erase the;
archive: shelve the; restore: bring back the; approve: sign off the; reject: turn down the;
export: download the; import: upload the; search: look for a; duplicate: clone the;
assign: delegate the; lock: freeze the; unlock: unfreeze the; merge: combine two;
validate: verify the; tag: label the; count: tally each
"""
THINGS = """
invoice: bill; customer: client; supplier: vendor; employee: staff member; warehouse: depot;
shipment: delivery; refund: reimbursement; coupon: discount voucher; product: merchandise item;
order: purchase; contract: legal agreement; meeting: appointment; vehicle: car;
ticket: support case;
salary: wage; vacation: time off; applicant: job candidate; lead: sales prospect; quote: estimate;
budget: spending plan; expense: cost claim; receipt: proof of payment; subscription: membership;
password: login secret; photo: picture; video: movie clip; song: music track; article: blog post;
comment: remark; survey: questionnaire; course: training class; exam: test; student: pupil;
teacher: instructor; doctor: physician; patient: sick person; prescription: medication;
allergy: food intolerance; reservation: booking; flight: plane trip; hotel: lodging;
luggage: suitcase; passport: travel document; loan: credit; donation: charity gift; tax: levy;
lawsuit: court dispute; patent: invention; lease: rental; apartment: flat; tenant: renter;
repair: maintenance fix; inspection: safety audit; incident: outage; alert: alarm; server: machine;
database: data store; backup: snapshot; certificate: TLS credential; domain: website address;
repository: source code; release: software version; bug: defect; task: chore; project: initiative;
milestone: deadline; team: squad; role: permission set; calendar: schedule; email: mail message;
newsletter: bulletin; campaign: marketing push; advertisement: commercial; review: star rating;
complaint: grievance; warranty: guarantee; recipe: cooking instructions; ingredient: foodstuff;
restaurant: diner; driver: chauffeur; route: itinerary; fuel: petrol; parcel: package;
factory: manufacturing plant; sensor: detector; forecast: prediction; dashboard: metrics screen;
chart: graph; spreadsheet: workbook; folder: directory; template: boilerplate; signature: autograph;
translation: foreign wording; currency: money unit; auction: bidding sale; prize: award;
tournament: championship; athlete: sports player; pet: companion animal; crop: harvest
"""


def _pairs(text):
    return [tuple(map(str.strip, entry.split(":"))) for entry in text.split(";")]


ENTRIES = list(product(_pairs(THINGS), _pairs(ACTIONS)))


def document():
    def operation(thing, action):
        identifier = {"name": "id", "in": "query", "schema": {"type": "string"}}
        return {
            "operationId": f"{action}{thing.title()}",
            "summary": f"{action.title()} {thing}",
            "description": f"Use this to {action} {thing} records in the current account.",
            "parameters": [identifier],
        }

    paths = {f"/{t}/{a}": {"post": operation(t, a)} for (t, _), (a, _) in ENTRIES}
    return {"openapi": "3.1.0", "paths": paths}


def queries():
    """For each kind of query, pairs of a query and the tool that it means."""
    kinds = {
        "own words": lambda thing, action: f"I need to {action[0]} the {thing[0]}",
        "action reworded": lambda thing, action: f"{action[1]} {thing[0]}",
        "thing reworded": lambda thing, action: f"{action[0]} the {thing[1]}",
        "both reworded": lambda thing, action: f"{action[1]} {thing[1]}",
    }
    return {
        kind: [(write(t, a), f"{a[0]}{t[0].title()}") for t, a in ENTRIES]
        for kind, write in kinds.items()
    }
