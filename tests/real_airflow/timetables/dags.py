"""A DAG for each kind of timetable. Airflow loads this file; the tests do not import it."""

from datetime import UTC, datetime, timedelta, timezone

import airflow
import pendulum
from airflow.timetables.events import EventsTimetable
from airflow.timetables.interval import CronDataIntervalTimetable, DeltaDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable, DeltaTriggerTimetable
from dateutil.relativedelta import FR, relativedelta

IS_3 = airflow.__version__.startswith("3")
if IS_3:
    from airflow import sdk
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.sdk import DAG, Asset
else:
    from airflow import DAG, Dataset
    from airflow.operators.bash import BashOperator
    from airflow.timetables.datasets import DatasetOrTimeSchedule

YEAR = datetime.now(UTC).year
START = pendulum.datetime(YEAR - 1, 1, 1)
LATER = pendulum.datetime(YEAR + 2, 1, 31, 5, 30)


def add(name, schedule, task=None, **arguments):
    with DAG(f"tt_{name}", schedule=schedule, **{"start_date": START, "catchup": False, **arguments}) as dag:
        BashOperator(task_id="work", bash_command="true", **(task or {}))
    globals()[name] = dag


def start_in(zone):
    return pendulum.datetime(YEAR - 1, 1, 1, tz=zone)


def start_at_offset(**offset):
    return datetime(YEAR - 1, 1, 1, tzinfo=timezone(timedelta(**offset)))


add("new_york", "0 5 * * 1-5", start_date=start_in("America/New_York"))
add("cet", "0 6 * * *", start_date=start_in("CET"))
add("japan", "0 6 * * *", start_date=start_in("Japan"))
add("offset", "0 6 * * *", start_date=start_at_offset(hours=9))
add("half_hour_offset", "0 6 * * *", start_date=start_at_offset(hours=5, minutes=30))
add("odd_offset", "0 6 * * *", start_date=start_at_offset(hours=-2, minutes=-15))
add("hourly_in_india", "@hourly", start_date=start_in("Asia/Kolkata"))
add("skipped_hour", "30 2 * * *", start_date=start_in("Europe/Berlin"))
add("around_the_change", "0,30 1-3 * * *", start_date=start_in("Europe/Berlin"))
add("in_the_change", "15,45 2 * * *", start_date=start_in("America/New_York"))
add("repeated_hour", "*/20 1 * * *", start_date=start_in("America/New_York"))
add("every_two_hours", "0 */2 * * *", start_date=start_in("Europe/Berlin"))
add("every_hour", "10,40 * * * *", start_date=start_in("America/New_York"))
add("every_hour_on_sunday", "0 * * * 0", start_date=start_in("Europe/Berlin"))
add("every_hour_on_monday", "0 * * * 1", start_date=start_in("Europe/Berlin"))
add("skipped_midnight", "@daily", start_date=start_in("America/Santiago"))
add("half_hour_change", "15 2 * * *", start_date=start_in("Australia/Lord_Howe"))
add("last_day", "0 4 L * *")
add("first_monday", "0 4 * * MON#1")
add("day_or_weekday", "0 4 13 * 5")
add("seconds", "0 6 * * * 30")
add("quarterly", "@quarterly")
add("trigger", CronTriggerTimetable("0 9 * * *", timezone="Asia/Tokyo"))
add("trigger_with_interval", CronTriggerTimetable("0 9 * * 1-5", timezone="UTC", interval=timedelta(hours=3)))
add("data_interval", CronDataIntervalTimetable("0 9 * * 1-5", timezone="Europe/Berlin"))
add("six_hours", timedelta(hours=6), start_date=START.add(minutes=17))
add("day_and_a_half", timedelta(hours=36))
add("week", timedelta(weeks=1))
add("caught_up", timedelta(hours=31), start_date=START.add(minutes=17), catchup=True)
add("interval_in_berlin", timedelta(days=1), start_date=start_in("Europe/Berlin"), catchup=True)
add("interval_later", timedelta(hours=7), start_date=LATER)
add("delta_trigger", DeltaTriggerTimetable(timedelta(minutes=50)))
add("delta_data_interval", DeltaDataIntervalTimetable(timedelta(hours=5)), start_date=START.add(minutes=17))
add("month", relativedelta(months=1))
add("month_caught_up", relativedelta(months=1), start_date=START.add(days=14, hours=3), catchup=True)
add("month_from_the_31st", relativedelta(months=1), start_date=LATER)
add("month_data_interval", DeltaDataIntervalTimetable(relativedelta(months=2)), start_date=START.add(days=9))
add("month_and_days", relativedelta(months=1, days=10), catchup=True)
add("year", relativedelta(years=1), catchup=True)
add("relative_hour", relativedelta(hours=1))
# As after its first run. From a Thursday, the API of Airflow 2 would show just what it shows of a daily DAG.
add("fridays", relativedelta(days=1, weekday=FR), start_date=START.next(pendulum.FRIDAY), catchup=True)
add("manual", None)
add("once", "@once", start_date=LATER)
add("continuous", "@continuous", max_active_runs=1)
add("events", EventsTimetable([LATER, LATER.add(days=3), LATER.add(days=40)]), end_date=LATER.add(days=9))
add("ended", "*/5 * * * *", end_date=START.add(days=2))
add("ending", "@daily", start_date=LATER, end_date=LATER.add(days=4))
add("future", "* * * * *", start_date=LATER)
add("default_args", "@daily", start_date=None, default_args={"start_date": LATER.in_timezone("Asia/Tokyo")})

TOKYO = CronTriggerTimetable("0 6 * * *", timezone="Asia/Tokyo")
if IS_3:
    add("dates_on_tasks", "@daily", start_date=None, task={"start_date": LATER, "end_date": LATER.add(days=4)})
    add("midnight", "@midnight")
    add("annually", "@annually")
    add("several", sdk.MultipleCronTriggerTimetable("10 1 * * *", "40 13,15 * * 1,3", timezone="Europe/London"))
    add("asset_or_time", sdk.AssetOrTimeSchedule(timetable=TOKYO, assets=[Asset("orders")]))
    add("asset_and_time", sdk.AssetAndTimeSchedule(timetable=TOKYO, assets=[Asset("orders")]))
    add("partitions", sdk.CronPartitionTimetable("0 6 * * *", timezone="Asia/Tokyo"))
    callback = sdk.AsyncCallback("asyncio.sleep")
    alert = sdk.DeadlineAlert(sdk.DeadlineReference.DAGRUN_QUEUED_AT, timedelta(minutes=45), callback)
    add("deadline", "@daily", deadline=alert)
else:
    add("asset_or_time", DatasetOrTimeSchedule(timetable=TOKYO, datasets=[Dataset("orders")]))
    add("deadline", "@daily", task={"sla": timedelta(minutes=45)})
